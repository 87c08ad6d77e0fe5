# A ratio, built by hydra.utils.instantiate.
_target_: fractions.Fraction
numerator: 3
denominator: ${db.pool.size}
