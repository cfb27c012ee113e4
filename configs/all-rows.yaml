# Every kind of row, untuned. LightGCN and NeuMF are cut short to save time, so this does not rank them fairly.
#   recbole-pd benchmark configs/all-rows.yaml --out results/all-rows --jobs 2
datasets:
  movietweetings-100k:
  online-retail:
settings:
  time_split: {protocol: paper, by: time}
  user_inter_num_interval: "[5,inf)"
  item_inter_num_interval: "[5,inf)"
trials: 1
seeds: [1]
reference: BPR
models:
  - LightGCN: &brief {train_batch_size: 16384, learning_rate: 0.01, epochs: 10}
  - NeuMF: {<<: *brief, eval_step: 5, eval_batch_size: 65536}
  - BPR
  - BPR-A
  - BPR-PC
  - xQuAD
  - ItemKNN
  - EASE
  - EASE-A
  - MostPop
  - MostRecent
  - Trending
  - FastBPR
  - IPS
  - BPRTime
  - MACR
  - DICE
  - TIDE
  - PD-G
  - PD
  - PDA
  - PDAPlus
