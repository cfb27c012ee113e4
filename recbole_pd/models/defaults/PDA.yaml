# The paper's PDA: rank under the popularity that is forecast. Other keys are as in PD.yaml.
gamma: 0.16
reg_weight: 0.01
learning_rate: 0.002
intervention: forecast
