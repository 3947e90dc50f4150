"""The native back end: a plan as LLVM IR, built into machine code for this very processor."""
