"""`PowerLinkGLMM`: the model, its checks and its results."""
