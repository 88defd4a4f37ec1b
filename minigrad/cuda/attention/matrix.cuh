// Dense rows of T, `stride` elements apart. `as_matrix` in launching.py makes one.
struct Matrix { T* data; i64 stride; };
