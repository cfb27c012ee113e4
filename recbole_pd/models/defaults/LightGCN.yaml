# What `backbone: LightGCN` changes under a pairwise loss. Each step smooths the whole graph, so it takes few and long ones.
learning_rate: 0.01
train_batch_size: ~             # Unset: a 16th of the rows, but at least 2,048.
