forecast_half_life: auto        # As a share of the training rows, or auto to choose it on validation.
