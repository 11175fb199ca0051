cmake_minimum_required(VERSION 3.20)
project(ego_pose_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)
include(cmake/ros_wheels.cmake)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/BodyView.msg msg/Joint.msg msg/SceneDepth.msg msg/Skeleton.msg msg/View.msg srv/SaveMap.srv
  DEPENDENCIES geometry_msgs sensor_msgs std_msgs
)

# rosidl has already claimed ament_python_install_package's target for this name. In the source,
# config and messages/definitions are links, so their content is installed by itself.
set(python_package ${PYTHON_INSTALL_DIR}/${PROJECT_NAME})
file(REAL_PATH CMakeLists.txt this_file)
cmake_path(GET this_file PARENT_PATH source)
install(DIRECTORY ${source}/ego_pose_ros/ DESTINATION ${python_package}
  PATTERN __pycache__ EXCLUDE PATTERN config EXCLUDE PATTERN definitions EXCLUDE
)
install(DIRECTORY ${source}/config DESTINATION ${python_package})
install(DIRECTORY ${source}/msg/ DESTINATION ${python_package}/messages/definitions)
install(DIRECTORY ${source}/config ${source}/launch DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE
)

# Each node starts with the Python that built it, which may be a virtual environment's.
foreach(name Camera Mapping Pose Recorder)
  string(TOLOWER ${name} node)
  set(class ${name}Node)
  configure_file(cmake/node.py.in ${node}_node @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/${node}_node DESTINATION lib/${PROJECT_NAME})
endforeach()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
