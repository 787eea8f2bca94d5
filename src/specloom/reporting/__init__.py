"""`compare`, `report` and `runs`. They only read run folders."""
