# The paper's PD: train with popularity, rank without it.
gamma: 0.02                     # The power of popularity in training. 0 removes it from the loss.
backbone: MF                    # MF, LightGCN or History.
loss: bpr                       # bpr, softmax or pointwise (for impressions with a 0/1 label).
popularity_smoothing: 0.0       # Added to the counts of items already released. Most of PD's gain needs this at 0.
popularity_carry: 0.0           # The share of a stage's counts that carries over into the next.
rank_bands: 0                   # pointwise: bands of the charts that each learn their own effect, beside m^gamma.
user_weight_power: 0.0          # Rows weigh (their user's row count)^-power.

intervention: deconfounded      # deconfounded, backdoor, observed, forecast, a file, a list of these, or auto.
intervention_gamma: ~           # The power of a forecast or a file's popularity. Unset: gamma. Or auto.
forecast: linear                # last, linear, decay, learned, or auto for linear or decay. Whatever is auto is chosen on validation.
forecast_alpha: 0.1             # linear: the share of the last change that continues.
forecast_half_life: 0.02        # decay: as a share of the training rows.
forecast_horizon: 0.15          # learned: how far ahead it looks, as a share of the training rows.

n_layers: 2                     # LightGCN.
history_length: 100             # History: the number of latest items.
history_dropout: 0.3            # History: the share of them hidden in training.
own_vector_weight: 0.3          # History: the weight of the user's own vector beside them.
