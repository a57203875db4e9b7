"""Stands in for Triton: any kernel adds its first two tensors into its third."""


class _Kernel:
    def __getitem__(self, grid):
        def launch(left, right, out):
            out.value = (left + right).value

        return launch


def jit(function):
    return _Kernel()
