"""What transformers and PaddleNLP share: callbacks that take ``(args, state, control)``."""
