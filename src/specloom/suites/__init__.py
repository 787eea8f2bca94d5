"""Problems with their hidden tests. This lies above everything that a strategy can import."""
