def mean():
    return lambda batch: batch.mean(axis=(1, 2, 3))[:, None]


def capped():
    return lambda batch: batch.mean(axis=(1, 2, 3))[:, None].clip(max=120)
