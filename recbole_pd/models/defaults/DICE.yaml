embedding_size: 128             # Half for interest, half for conformity.
dice_weight: 0.1                # The weight of the interest and conformity losses.
dice_discrepancy: 0.01          # The reward for keeping the halves apart.
dice_margin: 40                 # A negative has this many more rows than its positive, or under half. Unset: any.
dice_pool: 40                   # Either kind of negative is drawn only if there are this many such items.
dice_decay: 0.9                 # Multiplies the margin and dice_weight each epoch.
