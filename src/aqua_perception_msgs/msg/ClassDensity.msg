# The density of one class.

string class_id           # the class name
uint32 count              # number of animals in the map
float64 per_square_metre  # count divided by the covered area; NaN if that area is 0
