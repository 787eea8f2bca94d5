"""The published methods: ChatCoder, CodeFlow and LPW."""
