"""What each kind of node computes, a family to a file. Names and attributes are TensorFlow's."""
