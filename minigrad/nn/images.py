"""Layers for signals, images and volumes."""

__all__: list[str] = []
