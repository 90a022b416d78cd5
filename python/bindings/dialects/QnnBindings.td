include "dialect/QnnOps.td"
