"""PARAFAC2, as a CP model under another loss.

Slice k is modelled as Pₖ Mₖ, where Pₖ has orthonormal columns and Mₖ = F Dₖ Aᵀ is a slice of an
inner CP tensor. The best Pₖ follows from Mₖ, which leaves a function of the inner tensor alone.
"""
