"""`DoubleGLM`: the model, its results and its predictions."""
