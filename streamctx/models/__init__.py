"""The models. `base.Model` owns the public methods; each model adds its rule."""
