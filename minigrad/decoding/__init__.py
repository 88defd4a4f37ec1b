"""From a trained model to sequences of token ids."""
