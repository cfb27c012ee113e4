# PDAPlus at its defaults, and with one part changed at a time. Nothing is tuned but the forecast.
#   recbole-pd benchmark configs/ablation.yaml --out results/ablation --jobs 2
datasets:
  globo-sample: {time_split: {protocol: paper, by: count}}
  movietweetings-100k: {time_split: {protocol: paper, by: time}}
  steam-sample: {time_split: {protocol: paper, by: count}}
  online-retail: {time_split: {protocol: paper, by: time}}
  amazon-beauty-2014: {time_split: {protocol: paper, by: count}}
  amazon-games-2018: {time_split: {protocol: paper, by: count}}
settings:
  user_inter_num_interval: "[5,inf)"
  item_inter_num_interval: "[5,inf)"
trials: 1
seeds: [1]
models:
  PDAPlus:
  No history: {model: PDAPlus, backbone: MF}
  No own vector: {model: PDAPlus, own_vector_weight: 0}
  No popularity in training: {model: PDAPlus, gamma: 0}
  No carry between stages: {model: PDAPlus, popularity_carry: 0}
  No weights on users: {model: PDAPlus, user_weight_power: 0}
  The paper's forecast: {model: PDAPlus, forecast: linear}
  No forecast: {model: PDAPlus, intervention: backdoor}
