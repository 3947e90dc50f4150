"""What the core needs that is not the textbook. Nothing here knows a derivative.

node, shortcuts        how a node is packed in memory, and the faster twins of the plain code
on_floats              the operations' values, where `math` does not offer them
calling, coercion      accepting ints, NumPy's numbers, lists and arrays
comparing, truth       comparisons, and logic on them
choosing               `where` and `pick`, once the choice is known
manners, identity      advice for slips, NumPy's names, and lists that are searched with `is`
faults                 finding the node to blame for a NaN
printing               text that any pipe can take
copying                pickling a deep graph
seam                   the one place where the compiler looks in
"""
