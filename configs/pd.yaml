# PD under each intervention, from one training.
#   python run_recbole_pd.py --config_files=configs/pd.yaml
model: PD
dataset: ml-100k
time_split: {protocol: forward, stages: 10, by: count}
gamma: 0.1
intervention: [deconfounded, backdoor, observed, forecast]      # The first decides the early stop.
metrics: [Recall, NDCG, TailRecall, ItemCoverage, RecRateSpread]
topk: [20]
valid_metric: Recall@20
