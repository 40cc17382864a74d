"""The one pipeline from a photo to predictions, how a model is loaded into it, `predict`, and the export."""

__all__ = ["exporting", "loading", "onnx_graph", "out_folder", "pipeline", "predicting", "shards", "unread"]
