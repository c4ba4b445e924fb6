"""What to run: a program, its parameters, and the calls to make on one context."""

from ireeharness.workload.spec import Call, Input, ResultOf, Results, SameAs, Workload
from ireeharness.workload.values import NULL, Array, Value
