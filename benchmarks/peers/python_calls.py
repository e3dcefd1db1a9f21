"""Squares so many numbers, with one call for each: python python_calls.py TOOL COUNT"""

import sys


def square(number: int) -> int:
    return number * number


def with_launcher(count: int, target: str = "local") -> list[int]:
    import launcher

    return launcher.map(square, range(count), target=target)


def with_ray(count: int) -> list[int]:
    import ray

    ray.init(include_dashboard=False)
    remote = ray.remote(square)
    return list(ray.get([remote.remote(number) for number in range(count)]))


def with_pool(count: int) -> list[int]:
    from concurrent.futures import ProcessPoolExecutor

    with ProcessPoolExecutor() as pool:
        return list(pool.map(square, range(count)))


def on_kubernetes(count: int) -> list[int]:
    return with_launcher(count, "k8s-per-job")


if __name__ == "__main__":
    tool = {"ray": with_ray, "pool": with_pool, "kubernetes": on_kubernetes}.get(sys.argv[1], with_launcher)
    print(tool(int(sys.argv[2])))
