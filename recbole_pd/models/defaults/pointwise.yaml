# What `loss: pointwise` changes in any PD preset, so that scores are probabilities.
gamma: 0.1                      # Where the learning of gamma starts. 0 fixes it at 0.
intervention_gamma: ~
forecast: auto
backbone: MF
n_stages: ~
popularity_smoothing: 0.0
popularity_carry: 0.0
rank_bands: 40
user_weight_power: 0.0
embedding_size: 16
reg_weight: 0.0001
learning_rate: 0.03
learning_rate_decay: 0.6
train_batch_size: ~
epochs: 10                      # By then the learning rate is too small to matter.
eval_step: 1
stopping_step: 3
