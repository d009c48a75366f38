"""From images and texts to embeddings, with Hugging Face models."""
