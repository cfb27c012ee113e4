# What is tuned for each model, unless a row has its own `search`. Settings that need no retraining are not here:
# each trial chooses those on validation.
other: {learning_rate: &rate {low: 0.0005, high: 0.02, log: true}}
MostPop: {}
MostRecent: {}
Trending: {}
BuyAgain: {}
Pop: {}
Random: {}

BPR: {learning_rate: *rate, weight_decay: [0.0, 1.0e-7, 1.0e-6, 1.0e-5]}
LightGCN: {learning_rate: *rate, reg_weight: {low: 1.0e-6, high: 0.01, log: true}, n_layers: [1, 2, 3]}
NeuMF: {learning_rate: *rate, dropout_prob: [0.0, 0.1, 0.3]}
ItemKNN: {k: [50, 100, 200, 500, 1000], shrink: [0.0, 10.0, 100.0]}
EASE: &ease {reg_weight: {low: 30.0, high: 5000.0, log: true}}
FastEASE: *ease

FastBPR: &factors
  learning_rate: {low: 0.0007, high: 0.007, log: true}
  reg_weight: {low: 0.0003, high: 0.05, log: true}
BPRTime: *factors
IPS: {<<: *factors, ips_power: {low: 0.05, high: 1.0, log: true}, ips_clip: [3.0, 10.0, 30.0, 100.0]}
MACR: {<<: *factors, macr_item_weight: [1.0e-5, 0.001, 0.1], macr_user_weight: [1.0e-5, 0.001]}
DICE: {<<: *factors, dice_weight: [0.01, 0.1], dice_discrepancy: [0.0001, 0.01], dice_margin: [~, 5]}
TIDE: &tide {<<: *factors, tide_tau_share: {low: 0.003, high: 0.3, log: true}, tide_learning_rate: [0.001, 0.01, 0.03]}
CausalEPP: {<<: *tide, epp_alpha: [0.1, 0.5, 2.0], epp_quality_weight: [0.0, 0.2]}
CausE: {<<: *factors, cause_discrepancy: {low: 0.001, high: 1.0, log: true}}
Rel-MF: {<<: *factors, relmf_power: [0.1, 0.25, 0.5], relmf_clip: [0.1, 0.3, 0.6]}

PD: &pd
  <<: *factors
  gamma: {low: 0.01, high: 0.3, log: true}
  popularity_sampler: [{rows: row}, {rows: user}]
PD-G: *pd
PDA: {<<: *pd, gamma: {low: 0.06, high: 0.3, log: true}}
PDAPlus:
  learning_rate: {low: 0.005, high: 0.02, log: true}
  reg_weight: {low: 0.02, high: 0.2, log: true}
  gamma: {low: 0.7, high: 1.15}
