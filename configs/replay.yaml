# The last tenth of each log, met as a live service meets it. Every user and item counts, and nothing is filtered.
#   recbole-pd benchmark configs/replay.yaml --out results/replay --jobs 2
datasets: [globo-sample, movietweetings-100k, steam-sample, online-retail, amazon-beauty-2014, amazon-games-2018]
settings:
  time_split: {protocol: replay, periods: 10}
trials: 1
seeds: [1, 2, 3]
reference: Trending
models: [Trending, PDAPlus]
