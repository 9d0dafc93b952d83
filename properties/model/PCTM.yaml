# Petrov et al., RecSys 2026. τ and λ are the authors' choice for Beauty.
max_distance: 10             # steps between the two items of a transition, at most
distance_power: 0.5          # a transition over d steps counts d^−0.5
prior_strength: 11250.0      # τ: the larger, the less a rare transition is believed
history_decay: 0.6           # an item's weight, beside that of the one after it
popularity_weight: -0.04     # λ: below 0, popular items are held back
