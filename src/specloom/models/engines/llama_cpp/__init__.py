"""The llama.cpp engine, through the xllamacpp package."""
