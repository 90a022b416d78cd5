include "dialect/qnn/QnnOps.td"
