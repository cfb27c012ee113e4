# The setting of Zhang et al., SIGIR 2021, on Douban Movie. datasets/README.md says how to prepare the data.
#   python run_recbole_pd.py --config_files=configs/douban.yaml
# For the paper's PDA, add: --model=PDA --gamma=0.22 --forecast_alpha=auto
model: PD
dataset: douban-movie

# Every rating from 2010 on is a positive. 10-core, then ten stages of equal time.
load_col: {inter: [user_id, item_id, timestamp]}
val_interval: {timestamp: "[1262304000,inf)"}
user_inter_num_interval: "[10,inf)"
item_inter_num_interval: "[10,inf)"
time_split: {protocol: paper, stages: 10, by: time}

gamma: 0.02
embedding_size: 64
reg_weight: 0.001
learner: adam                   # Remove this line for the fast path.
learning_rate: 0.001
train_batch_size: 2048
popularity_sampler: {negatives: uniform, rows: user}

metrics: [Recall, Precision, Hit, NDCG]
topk: [20, 50]
valid_metric: Recall@50
