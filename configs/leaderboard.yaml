# The published leaderboard. datasets/README.md says where the data comes from.
#   recbole-pd benchmark configs/leaderboard.yaml --out results/leaderboard --jobs 2
datasets:
  globo-sample (replay): {dataset: globo-sample, time_split: replay}
  movietweetings-100k (replay): {dataset: movietweetings-100k, time_split: replay}
  steam-sample (replay): {dataset: steam-sample, time_split: replay}
  online-retail (replay): {dataset: online-retail, time_split: replay}
  amazon-beauty-2014 (replay): {dataset: amazon-beauty-2014, time_split: replay}
  amazon-games-2018 (replay): {dataset: amazon-games-2018, time_split: replay}
  globo-sample (forward):
    <<: &five_core {user_inter_num_interval: "[5,inf)", item_inter_num_interval: "[5,inf)"}
    dataset: globo-sample
    time_split: {protocol: forward, by: count}
  movietweetings-100k (forward): {<<: *five_core, dataset: movietweetings-100k, time_split: {protocol: forward, by: time}}
  steam-sample (forward): {<<: *five_core, dataset: steam-sample, time_split: {protocol: forward, by: count}}
  online-retail (forward): {<<: *five_core, dataset: online-retail, time_split: {protocol: forward, by: time}}
  amazon-beauty-2014 (forward): {<<: *five_core, dataset: amazon-beauty-2014, time_split: {protocol: forward, by: count}}
  amazon-games-2018 (forward): {<<: *five_core, dataset: amazon-games-2018, time_split: {protocol: forward, by: count}}
  globo-sample (paper): {<<: *five_core, dataset: globo-sample, time_split: {protocol: paper, by: count}}
  movietweetings-100k (paper): {<<: *five_core, dataset: movietweetings-100k, time_split: {protocol: paper, by: time}}
  steam-sample (paper): {<<: *five_core, dataset: steam-sample, time_split: {protocol: paper, by: count}}
  online-retail (paper): {<<: *five_core, dataset: online-retail, time_split: {protocol: paper, by: time}}
  amazon-beauty-2014 (paper): {<<: *five_core, dataset: amazon-beauty-2014, time_split: {protocol: paper, by: count}}
  amazon-games-2018 (paper): {<<: *five_core, dataset: amazon-games-2018, time_split: {protocol: paper, by: count}}

trials: 5
seeds: [1]
reference: PDAPlus

models:
  PDAPlus:
  # The paper's PDA and its forecast, with the slope and the ranking's gamma chosen on validation.
  PDA: {forecast_alpha: auto, intervention_gamma: auto}
  PD:
  FastBPR:
  BPR-A: {model: FastBPR-A}
  MostPop:
  Trending:
  EASE-A:
    model: FastEASE-A
    datasets: &frozen
      [globo-sample (forward), movietweetings-100k (forward), steam-sample (forward), online-retail (forward),
       amazon-beauty-2014 (forward), amazon-games-2018 (forward), globo-sample (paper), movietweetings-100k (paper),
       steam-sample (paper), online-retail (paper), amazon-beauty-2014 (paper), amazon-games-2018 (paper)]
  TIDE: {stopping_step: 4, datasets: *frozen}
  # Ten more trainings would take these two too long, so between periods they get a fresh forecast and no refit.
  EASE-A (replay):
    model: FastEASE-A
    between_periods: forecast
    datasets: &replayed
      [globo-sample (replay), movietweetings-100k (replay), steam-sample (replay), online-retail (replay),
       amazon-beauty-2014 (replay), amazon-games-2018 (replay)]
  TIDE (replay): {model: TIDE, stopping_step: 4, between_periods: forecast, datasets: *replayed}
  # These take too long for the larger logs, and for the ten trainings of a replay.
  CausalEPP:
    stopping_step: 4
    datasets: &smaller
      [movietweetings-100k (forward), steam-sample (forward), movietweetings-100k (paper), steam-sample (paper)]
  DICE: {stopping_step: 4, datasets: *smaller}
  MACR: {stopping_step: 4, datasets: *smaller}
  EASE: {model: FastEASE, datasets: *smaller}
  IPS: {datasets: *smaller}
  BPR-PC: {model: FastBPR-PC, datasets: *smaller}
  xQuAD: {model: FastBPR-xQuAD, datasets: *smaller}
  SASRec: &sasrec
    datasets: [movietweetings-100k (forward), steam-sample (forward)]
    hidden_size: 32
    inner_size: 32
    n_layers: 1
    n_heads: 1
    MAX_ITEM_LIST_LENGTH: 10
    stopping_step: 2
    learning_rate: 0.01
    search: {learning_rate: {low: 0.003, high: 0.02, log: true}, hidden_dropout_prob: [0.2, 0.5]}
  SASRec-A: {<<: *sasrec}
