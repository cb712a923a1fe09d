# The counts of one class.

string class_id  # the class name
uint32 visible   # confirmed tracks in the current frame
uint32 total     # cumulative number of distinct animals
