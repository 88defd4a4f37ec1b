"""Operations on batches of signals, images and volumes."""

__all__: list[str] = []
