"""The recorder, which runs inside the user's application and writes a journal of its use of IREE.

A copy of this package is put on the application's path under another name, with `startup.py` as
`sitecustomize`. That Python may be as old as 3.9 and may lack ireeharness, so these modules import
only each other, the standard library and, once the application has imported IREE, NumPy.

They keep no object of the application's alive, print nothing, and let no error of theirs out.
"""
