# The paper's PD-G ablation: popularity over the whole log.
n_stages: 1
