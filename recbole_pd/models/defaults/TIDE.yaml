tide_tau: 10000000              # How long conformity lasts, in the unit of the time column.
tide_tau_share: ~               # The same as a share of the training rows' time span. If set, it wins.
tide_learning_rate: 0.01        # For quality and conformity.
train_neg_sample_args: {distribution: uniform, sample_num: 4}
train_batch_size: 8192          # RecBole counts each negative, so this is 2,048 rows.
