ips_power: 0.2                  # Rows weigh (the largest item count / their item's count)^power,
ips_clip: 10.0                  # but at most this.
