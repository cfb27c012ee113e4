# Every model of ours starts from these. A model's own file then overrides those of the classes it derives from.
n_stages: ~                     # Unset: the time split's training stages, or else 10.
stage_by: ~                     # count or time. Unset: as the time split, or else count.
