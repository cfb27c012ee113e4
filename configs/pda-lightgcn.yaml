# PDA on LightGCN, with its forecast chosen on validation.
#   python run_recbole_pd.py --config_files=configs/pda-lightgcn.yaml
model: PDA
dataset: ml-100k
time_split: {protocol: forward, stages: 10, by: count}
backbone: LightGCN
n_layers: 2
reg_weight: 0.0001
forecast: auto
forecast_alpha: auto
forecast_half_life: auto
intervention_gamma: auto
