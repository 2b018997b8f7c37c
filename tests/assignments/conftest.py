import shutil

import pytest

from gflowlab.assignments.course import write_course
from tests.assignments.workflow import Course


@pytest.fixture(scope="session")
def generated_courses(tmp_path_factory):
    """A directory that caches one generated course per assignment."""
    return tmp_path_factory.mktemp("courses")


@pytest.fixture
def make_course(generated_courses, tmp_path):
    """A function that returns a new course in which one assignment has been generated."""

    def copy_course(assignment):
        template_course = Course(generated_courses / assignment, assignment)
        if not template_course.directory.exists():
            write_course(template_course.directory)
            template_course.run_command("nbgrader generate_assignment parts")
        return Course(shutil.copytree(template_course.directory, tmp_path / "a course"), assignment)

    return copy_course


@pytest.fixture
def course(make_course):
    return make_course("trips")
