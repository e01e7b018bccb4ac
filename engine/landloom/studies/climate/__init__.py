"""Land cover from monthly normals, and climate types from what the network learnt."""
