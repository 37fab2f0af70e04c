"""The AdaGrad loss-scaling study of the Zerone contributors, reproduced and extended."""
