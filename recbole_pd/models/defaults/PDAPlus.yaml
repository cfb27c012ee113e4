# A choice among the stage's items, made from the user's history. Other keys are as in PD.yaml.
gamma: 1.0
loss: softmax
backbone: History
n_stages: 36                    # Fewer if the log has fewer distinct times.
stage_by: count
popularity_smoothing: 0.3
popularity_carry: 0.6
user_weight_power: 0.4
popularity_sampler:
  negatives: popularity
  power: 0.7
  shared: 128                   # The negatives in a set, which up to 128 runs share.
  run: 4                        # A user's consecutive rows that are predicted from one history.

embedding_size: 128
history_dropout: 0.0
reg_weight: 0.07
learning_rate: 0.011
learning_rate_decay: 0.6
train_batch_size: 2048
epochs: 5                       # By then the learning rate is too small to matter.
eval_step: 5                    # Neighbouring epochs differ by less than the noise of validation.
stopping_step: 2

intervention: forecast
intervention_gamma: auto
forecast: learned
forecast_alpha: auto
forecast_half_life: auto
