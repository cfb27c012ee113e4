macr_item_weight: 0.001         # The weight of the item head's own loss.
macr_user_weight: 0.001         # The weight of the user head's own loss.
macr_c: auto                    # What is subtracted from the match in ranking, or auto to choose it on validation.
