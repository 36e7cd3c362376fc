"""The dimension of some rings, and then faithful matrices for them: processor time for each."""

import time

import algebra_dsl as ad

RINGS = {"TemperleyLieb(7, 2)": 429, "Hecke(5, 2)": 120, "Clifford(4, 4)": 256}


def main() -> None:
    ad.find_representation(ad.theory("Clifford(0, 2)"))  # Start-up is not counted.
    for name, expected in RINGS.items():
        start = time.process_time()
        theory = ad.theory(name)
        assert ad.Engine(theory).dimension() == expected
        middle = time.process_time()
        found = ad.find_representation(theory)
        print(
            f"{name:22} dimension {expected} in {middle - start:.2f} s; {found.dim} rows in "
            f"{time.process_time() - middle:.2f} s, residual {found.residual:.0e}"
        )


if __name__ == "__main__":
    main()
