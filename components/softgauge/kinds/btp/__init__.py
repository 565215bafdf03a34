"""Burn-through point on a sinter strand: a forecast whose target is fitted from wind-box temperatures."""
