# Every model of ours that is trained by gradient descent.
embedding_size: 64
reg_weight: 0.003               # L2 on the vectors that a batch reads.
learner: lazy_adam              # The fast path. RecBole's learners run in plain torch.
learning_rate: 0.0015           # On the scale of Adam's.
learning_rate_decay: 1.0        # Multiplies the learning rate after each epoch.
train_batch_size: ~             # Unset: a 128th of the rows, but from 2,048 to 16,384.
popularity_sampler:
  negatives: uniform            # uniform, active (in the positive's stage) or popularity (that stage's m^power).
  rows: row                     # row (each once an epoch) or user (a user, then one of their rows, as in the paper).
